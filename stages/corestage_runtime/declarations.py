"""Help for the options and settings that stages on the C core share. Cheap to import."""

SAMPLING_OPTIONS = {
    "temperature": "0 always takes the likeliest token; the model has a default",
    "top_k": "sample among this many tokens; 0 for all",
    "top_p": "sample among the likeliest tokens that hold this much probability",
    "repetition_penalty": "above 1, discourages tokens already used",
}
KERNEL_SETTINGS = {"kernels": "avx512, avx2, neon or portable; the default is the CPU's fastest"}
DECODER_SETTINGS = KERNEL_SETTINGS | {"kv_bytes": "the most memory for keys and values; 1 GiB"}

"""Help for the options and settings that several plugins share. Cheap to import."""

from corestage_runtime import SAMPLING_OPTIONS

CHAT_OPTIONS = SAMPLING_OPTIONS | {
    "max_tokens": "the longest reply; 1024",
    "stop": 'a text that ends the reply, or a JSON list of them: ["a", "b"]',
    "system": "the system prompt, when the messages have none",
    "thinking": "true lets a model that can think aloud do so",
    "min_p": "leave out tokens with less than this share of the likeliest one's probability",
    "frequency_penalty": "-2 to 2, taken from a token's logit for each time that the reply has it",
    "presence_penalty": "-2 to 2, taken from a token's logit once the reply has it",
    "logit_bias": 'what to add to the logits of tokens, from -100 to 100, by id: {"504": -100}',
    "logprobs": "0 to 20: gives each token's probability, and those of this many others",
    "tools": "a JSON list of the functions that the model may call, as OpenAI's API takes them",
    "tool_choice": "auto, none, required, or the name of the tool to call",
    "parallel_tool_calls": "false allows only one call in a reply",
    "response_format": 'as OpenAI\'s API takes it, such as {"type": "json_object"}',
    "chat_template_kwargs": "a JSON object of variables for the model's chat template",
    "raw": "true continues the text as it is, with no chat template",
}
VOLUME_OPTIONS = {
    "volume": "a factor from 0 to 4 on the loudness that all voices share; 1 by default; "
    "raw gives the model's own samples"
}
TIMINGS_OPTIONS = {"timings": "true gives the times of each sentence's words"}
VOICE_PRECISIONS = ("auto", "bfloat16", "float32")
RENDERING_OPTIONS = {
    "negative_prompt": "what to avoid, for models that use guidance",
    "width": "in pixels; the model has a default",
    "height": "in pixels; the model has a default",
    "num_frames": "of a video: one more than a multiple of 4",
    "seconds": "the length of a video, when num_frames is not given",
    "fps": "frames per second of a video",
    "num_inference_steps": "the default is the publisher's",
    "guidance_scale": "the default is the publisher's",
    "format": "png, jpeg or webp; for video, mp4",
}
ENGINE_SETTINGS = {
    "environment": "the Python environment in which to start the engine",
    "url": "where the engine already runs, if it is not to be started",
    "api_key_file": "the key of the engine at the url",
    "tp_size": "how many processes share each layer, each on its own cores; 1 by default",
    "compile": "true lets the engine use torch.compile",
    "arguments": "more flags for the engine's own command",
}
ENGINE_PRECISIONS = ("auto", "float32", "bfloat16")

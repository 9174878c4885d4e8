"""What is on this machine's disks: downloaded models, and the files derived from them."""

"""What a diffusion stage is asked, and the files of its model."""

"""LOGIC: a small encoder-decoder that fills in a template with the stance, and then says why."""

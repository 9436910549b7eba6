"""CompACT: a few discrete tokens for each frame, and a world model that fills them in."""

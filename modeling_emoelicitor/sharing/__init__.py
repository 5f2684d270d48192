"""What a shared checkpoint says about its sources. Uploading travels with the checkpoint, and is in `hub.py`."""

"""Folders on S3. Commands work in a local mirror, and so know nothing of S3 themselves."""

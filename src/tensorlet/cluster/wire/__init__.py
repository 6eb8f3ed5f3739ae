"""What both ends of a call share: methods, encodings, credentials and channels."""

"""The process in which unskew runs a session's Python functions. The binary holds these files."""

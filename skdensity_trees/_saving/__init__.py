"""The file format: encoders, models and plain values, as JSON and arrays. No pickles."""

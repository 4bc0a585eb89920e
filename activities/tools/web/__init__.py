"""`native-web`: HTTP requests."""

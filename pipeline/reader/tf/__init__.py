"""`load` and the parse functions, which give TensorFlow's objects."""

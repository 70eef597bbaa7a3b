"""From users' files to one labelled-data type, and from that to `tf.data`.

Importing this package or its readers loads neither TensorFlow nor Keras.
"""

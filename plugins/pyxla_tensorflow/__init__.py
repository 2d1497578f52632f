"""Reads TensorFlow graphs and SavedModels, without TensorFlow.

Every process that uses pyxla loads this module, so it imports the rest of the package only when there is work for it.
"""

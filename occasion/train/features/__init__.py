"""From a data set to labels and to the features of a frozen encoder."""

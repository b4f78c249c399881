"""The two ways in which `mitigate` makes a fairer model, each from an opened model to its records before and after."""

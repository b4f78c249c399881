"""The release number, which the build reads too."""

VERSION = "0.3.0"

"""The code that only Intel Gaudi needs. torch calls a Gaudi card `hpu`."""

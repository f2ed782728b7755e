"""What XLA needs: compiling, serial loops, devices, random numbers in bulk."""

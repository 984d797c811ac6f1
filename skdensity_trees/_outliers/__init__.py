"""What the outlier detector needs beside a density."""

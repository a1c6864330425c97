"""What every part needs: files, text, limits, formats, processes and the machine."""

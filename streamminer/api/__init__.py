"""What the commands do, as functions of paths or streams. `streamminer` exports them.

These modules import the heavy libraries only inside their functions, since `--help` reads their options.
"""

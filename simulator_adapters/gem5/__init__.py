"""Unpatched gem5: its debug log, its statistics, and starting it so that it logs to a FIFO."""

DEBUG_FLAGS = "Exec,ExecFlags,Cache,Commit,Branch"

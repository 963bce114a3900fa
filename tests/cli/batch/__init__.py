"""Slurm, PBS and JSDL, with no batch system running."""

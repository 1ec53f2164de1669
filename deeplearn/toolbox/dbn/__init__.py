"""Restricted Boltzmann machines, and deep belief networks made of them. Read rbmstep.py first."""

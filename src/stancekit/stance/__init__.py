"""Methods that say where an author stands on a target."""

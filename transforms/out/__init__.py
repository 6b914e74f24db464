"""All the state that a conversion keeps in OUT."""

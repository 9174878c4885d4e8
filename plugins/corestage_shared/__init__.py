"""What several built-in plugins have in common. It is private, and is no plugin itself.

Like them, it imports only what `corestage_stages` and `corestage_runtime` make public.
"""

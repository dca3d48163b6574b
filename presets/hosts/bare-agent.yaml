description: The preset of a bare agent whose program names none. It has no prompt and no tools.

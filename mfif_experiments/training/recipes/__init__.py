"""How each learned method is trained. `catalogue` lists the recipes by scale."""

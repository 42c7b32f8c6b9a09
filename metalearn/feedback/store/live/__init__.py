"""What only a served course needs: sign-ins, claims, the replies to writes, and the search."""

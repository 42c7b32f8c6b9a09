"""What only a served course needs: sign-ins, claims, groups, and the replies to writes."""

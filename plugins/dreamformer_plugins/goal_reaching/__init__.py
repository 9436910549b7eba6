"""Planning toward a goal picture in any world model, with no trained agent."""

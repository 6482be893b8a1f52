check pluralize team teams

## Plays a seat as a player would: it reads the state, and gives commands.
class_name Bot


## Sends the army to an outpost that it lacks, and with all of them to the other castle.
static func order(rules: Rules, seat: int) -> Array:
	var ids := PackedInt32Array()
	for unit in rules.units:
		if unit.seat == seat:
			ids.append(unit.id)
	var goal := Rules.CASTLES[1 - seat]
	for index in Rules.OUTPOSTS.size():
		if rules.holders[index] != seat:
			goal = Rules.OUTPOSTS[index]
	return ["move", ids, goal * Fixed.ONE]

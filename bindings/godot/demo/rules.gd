## Two castles raise soldiers, and each outpost that a side holds makes that quicker.
## The last castle standing wins. All of it is whole numbers, so it is the same on every machine.
class_name Rules
extends QuickmarchGame

const TICK_RATE := 20
const FIELD := Vector2i(800, 600)
const CASTLES: Array[Vector2i] = [Vector2i(90, 480), Vector2i(710, 140)]
const OUTPOSTS: Array[Vector2i] = [Vector2i(200, 170), Vector2i(400, 310), Vector2i(600, 450)]
const CASTLE_HP := 600
const SOLDIER_HP := 30
const MAX_SOLDIERS := 30
const STRIDE := 3 * Fixed.ONE
const REACH := 70 * Fixed.ONE
const RELOAD_TICKS := 12
const RECRUIT_COST := 100

## Castles and soldiers: id, seat, hp, at, was_at, goal, reload, and where the last shot went.
var units: Array[Dictionary] = []
var next_id := 0
var gold: Array[int] = [0, 0]
## The seat that holds each outpost, or -1.
var holders: Array[int] = [-1, -1, -1]
var winner := -1


static func is_castle(unit: Dictionary) -> bool:
	return unit.id < CASTLES.size()


func _load(_setup: QuickmarchSetup) -> void:
	for seat in CASTLES.size():
		_spawn(seat, CASTLES[seat] * Fixed.ONE, CASTLE_HP)
		gold[seat] = 6 * RECRUIT_COST


func _step(tick: QuickmarchTick) -> void:
	for change: Dictionary in tick.changes:
		if change.kind == "dropped" and change.reason == "left":
			winner = 1 - change.seat
	for command: QuickmarchCommand in tick.commands:
		_obey(command.seat, command.value)
	for unit in units:
		_act(unit)
	for unit in units:
		if unit.hp <= 0 and is_castle(unit):
			winner = 1 - unit.seat
	units.assign(units.filter(func(unit: Dictionary) -> bool: return unit.hp > 0))
	_take_outposts()
	_recruit()
	if winner >= 0:
		tick.finish_with({"winner": winner})


## An order that breaks the rules does nothing.
func _obey(seat: int, order: Variant) -> void:
	match order:
		["surrender"]:
			winner = 1 - seat
		["move", var ids, var goal] when ids is PackedInt32Array and goal is Vector2i:
			for unit in units:
				if unit.seat == seat and unit.id in ids and not is_castle(unit):
					unit.goal = _near(goal, 35)


func _act(unit: Dictionary) -> void:
	unit.was_at = unit.at
	unit.reload = maxi(unit.reload - 1, 0)
	var target := _nearest_enemy(unit)
	if target.is_empty():
		unit.at = FixedVec.move_toward(unit.at, unit.goal, STRIDE)
	elif unit.reload == 0:
		target.hp -= random_range(3, 8)
		unit.reload = RELOAD_TICKS
		unit.shot_at = target.at


func _nearest_enemy(unit: Dictionary) -> Dictionary:
	var nearest := {}
	var least := REACH
	for other in units:
		if other.seat != unit.seat and FixedVec.is_within(unit.at, least, other.at):
			nearest = other
			least = FixedVec.distance(unit.at, other.at)
	return nearest


func _take_outposts() -> void:
	for index in OUTPOSTS.size():
		var present := {}
		for unit in units:
			if FixedVec.is_within(unit.at, REACH, OUTPOSTS[index] * Fixed.ONE):
				present[unit.seat] = true
		if present.size() == 1:
			holders[index] = present.keys()[0]


func _recruit() -> void:
	for seat in CASTLES.size():
		var army := units.filter(func(unit: Dictionary) -> bool: return unit.seat == seat)
		if army.size() > MAX_SOLDIERS:
			continue
		gold[seat] += 2 + holders.count(seat)
		if gold[seat] >= RECRUIT_COST:
			gold[seat] -= RECRUIT_COST
			var castle := CASTLES[seat] * Fixed.ONE
			_spawn(seat, castle, SOLDIER_HP).goal = _near(castle, 60)


func _spawn(seat: int, at: Vector2i, hp: int) -> Dictionary:
	var unit := {"id": next_id, "seat": seat, "hp": hp, "reload": 0}
	unit.merge({"at": at, "was_at": at, "goal": at, "shot_at": at})
	next_id += 1
	units.append(unit)
	return unit


## A random place on the field, so that an army does not stand on one spot.
func _near(place: Vector2i, spread: int) -> Vector2i:
	var offset := FixedVec.from_angle(random_fixed()) * random_range(spread / 2, spread)
	var corner := FIELD * Fixed.ONE
	return (place.clamp(Vector2i.ZERO, corner) + offset).clamp(Vector2i.ZERO, corner)

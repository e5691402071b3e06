## Prints the median microseconds of the checksum of 1,000 units, and of `var_to_bytes` of them.
extends Node


class Army:
	extends QuickmarchGame
	var units: Array[Dictionary] = []


func _ready() -> void:
	var army := Army.new()
	for index in 1000:
		army.units.append({"x": index, "y": 0, "hp": 30, "target": 0})
	var ours: Array[int] = []
	var godots: Array[int] = []
	for run in 1001:
		ours.append(_time(army.checksum))
		godots.append(_time(func() -> void: var_to_bytes(army.units)))
	ours.sort()
	godots.sort()
	print("medians %d %d" % [ours[500], godots[500]])
	get_tree().quit()


func _time(work: Callable) -> int:
	var began := Time.get_ticks_usec()
	work.call()
	return Time.get_ticks_usec() - began

## The game of the tests.
class_name Units
extends QuickmarchGame

var units: Array[Dictionary] = []
var heard := []
var bans_pauses := false
var changes := PackedStringArray()

var _hidden := 0


func _load(_setup: QuickmarchSetup) -> void:
	for index in 16:
		units.append({"hp": 30, "at": Vector2i(index, 0)})


func _step(tick: QuickmarchTick) -> void:
	for change: Dictionary in tick.changes:
		changes.append(change.kind)
	for command: QuickmarchCommand in tick.commands:
		match command.value:
			"hit":
				units[command.seat].hp -= 1 + _hidden
			"remember":
				_hidden += 1
			"roll":
				heard.append(random_below(1000))
			"finish":
				tick.finish_with({"winner": command.seat})
			"ban pauses":
				bans_pauses = true
			"spawn an object":
				units[3].sprite = RefCounted.new()
			_:
				heard.append(command.value)


func _permits(request: Dictionary) -> bool:
	return request.kind != "pause" or not bans_pauses

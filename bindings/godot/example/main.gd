## A whole networked game. Run it with `-- host 127.0.0.1:7000`, and with `-- join 127.0.0.1:7000`.
extends Quickmarch

var tug := TugOfWar.new()


class TugOfWar:
	extends QuickmarchGame
	var rope := 0

	func _step(tick: QuickmarchTick) -> void:
		for command: QuickmarchCommand in tick.commands:
			if command.value is int:  # it comes from the network, and could be anything
				var pull: int = clamp(command.value, 0, 5)
				rope += pull if command.seat == 0 else -pull
		if absi(rope) >= 500:
			tick.finish()


func _ready() -> void:
	game = tug
	finished.connect(_on_finished)
	ended.connect(func(_reason: String, text: String) -> void: print(text))
	var arguments := OS.get_cmdline_user_args()
	if arguments.size() != 2:
		play_offline()
	elif arguments[0] == "host":
		host(arguments[1])
	else:
		join(arguments[1])


func _physics_process(_delta: float) -> void:
	if get_phase() == "playing":
		submit(5 if get_own_seat() == 0 else 1)


func _on_finished(end: Dictionary) -> void:
	print("rope at %d, %s, checksum %s" % [tug.rope, end.result, end.checksum])
	get_tree().quit()

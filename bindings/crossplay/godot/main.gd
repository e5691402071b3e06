## The game of herd.rs. Its argument is the host's address. It desyncs once, on purpose.
extends Quickmarch

var herd := Herd.new()

var _has_desynced := false


class Herd:
	extends QuickmarchGame
	const TICKS_AFTER_REJOIN := 60
	var last_tick := 0
	var orders := 0
	var units: Array[Dictionary] = []

	func _init() -> void:
		raw_bytes = true

	func _load(_setup: QuickmarchSetup) -> void:
		for index in 16:
			units.append({"x": 0, "y": 0, "hp": 0})

	func _step(tick: QuickmarchTick) -> void:
		for change: Dictionary in tick.changes:
			if change.kind == "rejoined":
				last_tick = tick.number + TICKS_AFTER_REJOIN
		for command: QuickmarchCommand in tick.commands:
			var bytes: PackedByteArray = command.value
			if bytes.size() == 3 and bytes[0] < 4:
				var unit := units[command.seat * 4 + bytes[0]]
				unit.x += bytes[1]
				unit.y += bytes[2]
				orders |= 1 << command.seat
		var healed := units[random_below(units.size())]
		healed.hp += 1
		if tick.number == last_tick:
			tick.finish()

	func _snapshot() -> PackedByteArray:
		var numbers := PackedInt32Array([last_tick, orders])
		for unit in units:
			numbers.append_array([unit.x, unit.y, unit.hp])
		return PackedInt64Array([random_state]).to_byte_array() + numbers.to_byte_array()

	func _restore(bytes: PackedByteArray) -> bool:
		if bytes.size() != 16 + 12 * units.size():
			return false
		random_state = bytes.decode_s64(0)
		last_tick = bytes.decode_u32(8)
		orders = bytes.decode_u32(12)
		var numbers := bytes.slice(16).to_int32_array()
		for index in units.size():
			var at := 3 * index
			units[index] = {"x": numbers[at], "y": numbers[at + 1], "hp": numbers[at + 2]}
		return true


func _ready() -> void:
	game = herd
	repaired.connect(func(peer: int) -> void: print("repaired: ", peer == get_own_peer()))
	finished.connect(_on_finished)
	join(OS.get_cmdline_user_args()[0])


func _physics_process(_delta: float) -> void:
	submit(PackedByteArray([3, 7, 8]))
	if get_stats().tick > 30 and not _has_desynced:
		_has_desynced = true
		herd.units[12].hp += 1000


func _on_finished(end: Dictionary) -> void:
	print("GDScript, %s, checksum %s" % [end.result, end.checksum])
	get_tree().quit()

## Plays matches on loopback. Its argument is a room server.
extends Node


## Sends whatever bytes it likes to peers that expect Variants.
class Forger:
	extends Units

	func _init() -> void:
		raw_bytes = true

	func _step(_tick: QuickmarchTick) -> void:
		pass

	func _snapshot() -> PackedByteArray:
		return [1]


class Renamed:
	extends QuickmarchGame
	var soldiers: Array[Dictionary] = []
	var _migrates := false

	func _step(_tick: QuickmarchTick) -> void:
		pass

	func _migrate(saved: Dictionary, version: String) -> Dictionary:
		return {"soldiers": saved.units} if _migrates and version == "1" else saved


class Awaiting:
	extends QuickmarchGame

	func _step(_tick: QuickmarchTick) -> void:
		await script_changed


## Its first two variables depend on the last.
class Derived:
	extends QuickmarchGame
	var size: int:
		get:
			return items.size()
	var chosen := 0:
		set(index):
			chosen = mini(index, items.size())
	var items := []

	func _load(setup: QuickmarchSetup) -> void:
		items.resize(setup.lobby.seats.size())

	func _step(tick: QuickmarchTick) -> void:
		items.append(tick.number)
		chosen = items.size()


func _ready() -> void:
	_numbers()
	_sync_test()
	await _every_plain_type_arrives_and_no_object_does()
	await _an_object_in_the_state_is_named()
	await _a_paused_tree_plays_on_and_a_restart_loses_no_result()
	await _a_lobby_with_a_password_a_review_and_an_ai()
	await _pauses_saves_and_a_spectator_under_lag()
	await _a_desync_a_rejoin_a_result_a_replay_and_a_rematch()
	await _rooms(OS.get_cmdline_user_args()[0])
	print("the Godot tests have passed")
	get_tree().quit()


func _check(holds: bool, what: Variant = "") -> void:
	if not holds:
		printerr("FAILED: ", what, " ", get_stack())
		OS.kill(OS.get_process_id())


func _until(condition: Callable, awaited: Variant = "a condition") -> void:
	var gives_up_at := Time.get_ticks_msec() + 30_000
	while not condition.call():
		_check(Time.get_ticks_msec() < gives_up_at, ["gave up on", awaited])
		await get_tree().process_frame


## Returns the signal's arguments, and forgets them.
func _next(peer: Peer, signal_name: String) -> Array:
	await _until(func() -> bool: return signal_name in peer.seen, [signal_name, peer.seen])
	var arguments: Array = peer.seen[signal_name]
	peer.seen.erase(signal_name)
	return arguments


func _peer(properties: Dictionary = {}) -> Peer:
	var peer := Peer.new()
	for property: String in properties:
		peer.set(property, properties[property])
	add_child(peer)
	return peer


func _host(properties: Dictionary = {}) -> Peer:
	for child in get_children():
		child.queue_free()
	var host := _peer(properties)
	_check(host.host("127.0.0.1:0") == OK, host.last_error)
	return host


func _guest(host: Peer, properties: Dictionary = {}) -> Peer:
	var guest := _peer(properties)
	_check(guest.join(host.get_address()) == OK, guest.last_error)
	return guest


func _finish(peers: Array[Peer]) -> Dictionary:
	peers[0].submit("finish")
	var first: Dictionary = (await _next(peers[0], "finished"))[0]
	for peer: Peer in peers.slice(1):
		var end: Dictionary = (await _next(peer, "finished"))[0]
		_check(end.result == "agreed" and end.checksum == first.checksum, end)
	return first


func _numbers() -> void:
	var corner := FixedVec.from_ints(3, 4)
	_check(FixedVec.length(corner) == 5 * Fixed.ONE and Fixed.sqrt(25 * Fixed.ONE) == 5 * Fixed.ONE)
	_check(FixedVec.move_toward(Vector2i.ZERO, corner, Fixed.ratio(5, 2)) == corner / 2)
	_check(FixedVec.rotated(corner, Fixed.degrees(90)) == FixedVec.from_ints(-4, 3))
	_check(Fixed.sin(Fixed.degrees(90)) == Fixed.ONE and Fixed.to_int(Fixed.ratio(-1, 2)) == -1)
	_check(Fixed.mul(1 << 62, 1 << 62) > 0 and Fixed.div(-1, 0) < 0 and Fixed.sqrt(-1) == 0)
	# SplitMix64's published first output for seed 0 begins with these bits.
	_check(Units.new().random_fixed() == 0xe220)


func _sync_test() -> void:
	var test := QuickmarchSyncTest.new()
	test.ticks = 20
	var fair := func(_game: Units, _tick: int) -> Dictionary: return {0: "hit", 1: "roll"}
	_check(test.run(Units.new, fair) == "")
	var unfair := func(_game: Units, _tick: int) -> Dictionary: return {0: "hit", 1: "remember"}
	var verdict := test.run(Units.new, unfair)
	_check("tick 2. units[0].hp is 27 here, 28 there. Only a restored" in verdict, verdict)
	_check("must return a QuickmarchGame" in test.run(RefCounted.new, fair))
	var idle := func(_game: QuickmarchGame, _tick: int) -> Dictionary: return {}
	_check("no `_step`" in test.run(QuickmarchGame.new, idle))
	_check("must not `await`" in test.run(Awaiting.new, idle))
	test.restore_every = 5
	verdict = test.run(Derived.new, idle)
	_check(verdict == "" and test.setup.lobby.seats.size() == 2, verdict)


func _every_plain_type_arrives_and_no_object_does() -> void:
	var host := _host({"seats": 1})
	await _next(host, "started")
	var typed: Array[int] = [1]
	var values := [1 << 40, 0.1, "é", typed, {1: {&"a": [null]}}, PackedStringArray(["", "abcd"])]
	for type: int in range(1, TYPE_NODE_PATH) + range(TYPE_DICTIONARY, TYPE_MAX):
		values.append(type_convert([1, 2, 3] if type > TYPE_DICTIONARY else null, type))
	_check(host.submit(values) == OK, host.last_error)
	await _until(func() -> bool: return host.rules.heard == [values])
	_check(host.submit({"at": [self]}) == FAILED and "`at[0]` is an Object" in host.last_error)

	# With these, the forger's state counts for nothing before its commands have run.
	host = _host({"checksum_every": 100_000})
	var forger := _guest(host, {"game": Forger.new()})
	await _next(forger, "started")
	var nodes: Array[Node] = []
	var scripted: Array[Units] = []
	for forged: Variant in [Units.new(), [Units.new()], nodes, scripted, tree_exited, _ready]:
		_check(forger.submit(var_to_bytes(forged)) == OK)
		_check(forger.submit(var_to_bytes_with_objects(forged)) == OK)
	forger.submit(var_to_bytes("plain"))
	await _until(func() -> bool: return not host.rules.heard.is_empty())
	_check(host.rules.heard == ["plain"], host.rules.heard)


func _an_object_in_the_state_is_named() -> void:
	var host := _host({"seats": 1})
	await _next(host, "started")
	host.submit("spawn an object")
	var ending := await _next(host, "ended")
	_check(ending[0] == "game" and "`units[3].sprite` is an Object" in ending[1], ending)


func _a_paused_tree_plays_on_and_a_restart_loses_no_result() -> void:
	var host := _host({"identity_path": "user://host.key"})
	var files := {"identity_path": "user://guest.key", "ticket_path": "user://ticket"}
	var guest := _guest(host, files)
	get_tree().paused = true
	await _until(func() -> bool: return guest.get_stats().tick > 5)
	get_tree().paused = false
	_check(guest.rejoin() == FAILED and guest.get_phase() == "playing", guest.last_error)
	var old_ticket := FileAccess.get_file_as_bytes("user://ticket")
	# One who has an identity could not come back from a concession.
	guest.free()
	guest = _peer(files)
	_check(guest.rejoin() == OK, guest.last_error)
	await _next(guest, "rejoined")
	await _finish([host, guest])

	FileAccess.open("user://ticket", FileAccess.WRITE).store_buffer(old_ticket)
	_check(guest.rejoin() == OK, guest.last_error)
	await _until(func() -> bool: return not FileAccess.file_exists("user://ticket"), guest.seen)

	host = _host({"seats": 1})
	host.finished.connect(host.play_offline.unbind(1))
	await _next(host, "started")
	host.submit("finish")
	await _next(host, "signed")
	host.saved_match = FileAccess.get_file_as_bytes("user://none")
	_check(host.play_offline() == FAILED and "no bytes" in host.last_error)


func _a_lobby_with_a_password_a_review_and_an_ai() -> void:
	var manual := {"auto_ready": false, "auto_start": false, "password": "open sesame"}
	var host := _host(
		manual.merged({"seats": 3, "review_joins": true, "match_settings": {"map": 7}})
	)
	_check((await _next(_guest(host), "ended"))[0] == "password")
	var guest := _guest(host, manual.merged({"player_name": "Ærø", "credentials": "paid"}))
	var request := await _next(host, "join_requested")
	_check(request[1].name == "Ærø" and request[1].credentials == "paid", request)
	host.accept(request[0])
	await _next(guest, "lobby_changed")
	_check(guest.get_lobby().settings == {"map": 7} and guest.get_own_seat() == 1)
	guest.change_match_settings("desert")
	await _next(guest, "vetoed")
	host.seat_ai(2, host.get_own_peer())
	guest.change_seat_settings(1, "elves")
	await _until(func() -> bool: return guest.get_lobby().seats[1].settings != null)
	_check(guest.get_lobby().seats[2].occupant == "ai")
	guest.send(["hello"])
	_check((await _next(host, "message_received"))[1] == ["hello"])
	guest.set_ready(true)
	await _until(func() -> bool: return host.get_lobby().members[1].is_ready)
	_check(host.start() == OK, host.last_error)
	await _next(host, "started")
	host.submit_for(2, "hit")
	await _until(func() -> bool: return guest.rules.units[2].hp == 29)
	host.kick(guest.get_own_peer())
	_check((await _next(guest, "ended"))[0] == "removed")


func _pauses_saves_and_a_spectator_under_lag() -> void:
	var host := _host({"spectators": 1, "simulated_lag_ms": 40})
	var guest := _guest(host)
	await _next(guest, "started")
	_check(guest.get_stats().links[0].round_trip_ms >= 39)
	guest.pause()
	_check((await _next(host, "pace_changed"))[0] == guest.get_own_peer())
	host.resume()
	host.submit("ban pauses")
	guest.submit("hit")
	await _until(func() -> bool: return guest.rules.bans_pauses and guest.rules.units[1].hp == 29)
	guest.pause()
	await _next(guest, "denied")
	var spectator := _guest(host, {"spectate": true})
	guest.save()
	var save: PackedByteArray = (await _next(host, "saved"))[0]
	await _next(spectator, "restored")
	await _finish([host, guest, spectator])
	_check(host.write_save(save, "user://match.save") == OK)

	save = FileAccess.get_file_as_bytes("user://match.save")
	host = _host({"saved_match": save})
	guest = _guest(host)
	await _next(guest, "started")
	_check(guest.rules.units[1].hp == 29 and guest.rules.changes.has("pause"))

	var renamed := Renamed.new()
	var patched := _peer({"game": renamed, "game_version": "2", "saved_match": save})
	patched.play_offline()
	_check("no variable `units`" in (await _next(patched, "ended"))[1])
	renamed._migrates = true
	patched.play_offline()
	await _next(patched, "started")
	_check(renamed.soldiers[1].hp == 29)


func _a_desync_a_rejoin_a_result_a_replay_and_a_rematch() -> void:
	var host := _host({"seats": 3})
	host.loading.connect(host.record.bind("user://match.replay").unbind(1), CONNECT_ONE_SHOT)
	var guest := _guest(host)
	var third := _guest(host, {"ticket_path": "user://match.ticket"})
	await _until(func() -> bool: return guest.get_stats().tick > 5)
	guest.submit("hit")
	guest.submit("roll")
	guest.rules.units[12].hp = 99
	_check((await _next(host, "diagnosed"))[0].paths == PackedStringArray(["units[12].hp"]))
	await _next(guest, "repaired")
	_check(guest.rules.units[12].hp == 30)

	third = _peer({"ticket_path": "user://match.ticket"})
	_check(third.rejoin() == OK, third.last_error)
	await _next(third, "rejoined")
	var end := await _finish([host, guest, third])
	_check(not FileAccess.file_exists("user://match.ticket"))

	var signed: PackedByteArray = (await _next(host, "signed"))[0]
	var proven := host.verify_result(signed, "")
	_check(proven.result == "agreed" and proven.outcome == {"winner": 0}, proven)
	signed[40] ^= 1
	_check(host.verify_result(signed, "").is_empty())
	await _next(host, "recorded")
	_replay(end)

	host.seen.clear()
	for peer: Peer in [host, guest, third]:
		peer.set_ready(true)
	await _next(host, "started")
	_check(host.rules.units.size() == 16 and host.rules.heard.is_empty())


func _replay(end: Dictionary) -> void:
	var replay := QuickmarchReplay.new()
	var viewer := Units.new()
	_check(
		replay.open("user://none", viewer, "1") == FAILED and "no such file" in replay.last_error
	)
	_check(replay.open("user://match.replay", viewer, "1") == OK, replay.last_error)
	_check(replay.verify() == OK and replay.seek(end.tick - 1) == OK and replay.step() == OK)
	_check(replay.tick == end.tick and viewer.checksum() == end.checksum)
	_check(replay.step() == ERR_FILE_EOF)
	viewer._hidden = 1
	_check(replay.verify() == FAILED and "checksum" in replay.last_error)
	viewer._hidden = 0
	_check(replay.open("user://none", viewer, "1") == FAILED and replay.verify() == FAILED)


func _rooms(server: String) -> void:
	var listed := {"room_server": server, "is_public": true, "room_details": "forest", "seats": 3}
	var host := _host(listed)
	var code: String = (await _next(host, "room_opened"))[0]
	var guest := _peer({"room_server": server})
	await _until(func() -> bool: return not guest.get_rooms().is_empty())
	var room := guest.get_rooms()[0]
	_check(room.code == code and room.details == "forest" and guest.join_room(room) == OK, room)
	var searcher := _peer({"room_server": server, "seats": 3})
	_check(searcher.quick_match("127.0.0.1:0") == OK, searcher.last_error)
	await _next(searcher, "started")
	await _finish([searcher, host, guest])

## The menu, the session and the status. `-- host ADDRESS` or `-- join ADDRESS` skips the menu.
extends Node

const HELP := "Drag to select, right-click to move, P to pause, Q to surrender"

var net := Quickmarch.new()
var rules := Rules.new()

var _menu := VBoxContainer.new()
var _address := LineEdit.new()
var _lag := SpinBox.new()
var _status := Label.new()
var _bot := Timer.new()


func _ready() -> void:
	var field := Field.new()
	field.net = net
	field.rules = rules
	net.game = rules
	net.tick_rate = Rules.TICK_RATE
	for child: Node in [net, field, _status, _menu, _bot]:
		add_child(child)
	_status.position = Vector2(12, 8)
	_bot.timeout.connect(func() -> void: net.submit_for(1, Bot.order(rules, 1)))
	_build_menu()
	_follow_the_session()

	var arguments := OS.get_cmdline_user_args()
	if arguments.size() == 2:
		_address.text = arguments[1]
		_open(_host if arguments[0] == "host" else _join)


func _unhandled_key_input(event: InputEvent) -> void:
	var key := event as InputEventKey
	if not key.pressed or key.echo:
		return
	if key.keycode == KEY_Q:
		net.submit(["surrender"])
	elif key.keycode == KEY_P and net.get_stats().paused_by < 0:
		net.pause()
	elif key.keycode == KEY_P:
		net.resume()


func _build_menu() -> void:
	_menu.position = Vector2(280, 200)
	_menu.custom_minimum_size.x = 240
	_address.text = "127.0.0.1:7000"
	_lag.max_value = 500
	_lag.suffix = "ms of simulated lag"
	_menu.add_child(_address)
	_menu.add_child(_lag)
	var choices := {"Host": _host, "Join": _join, "Play the computer": _play_alone}
	for label: String in choices:
		var button := Button.new()
		button.text = label
		button.pressed.connect(_open.bind(choices[label]))
		_menu.add_child(button)


func _follow_the_session() -> void:
	net.started.connect(_say.bind(HELP))
	net.wait_over.connect(_say.bind(HELP))
	net.waiting.connect(func(_awaited: Array) -> void: _say("Waiting for the other player"))
	net.rejoining.connect(_say.bind("Finding the match again"))
	net.rejoined.connect(_say.bind(HELP).unbind(1))
	net.pace_changed.connect(func(by: int, _speed: int) -> void: _say(HELP if by < 0 else "Paused"))
	net.finished.connect(_on_finished)
	net.missed.connect(_back_to_the_menu.bind("The match has ended without you"))
	net.ended.connect(func(_reason: String, text: String) -> void: _back_to_the_menu(text))


func _open(how: Callable) -> void:
	_bot.stop()
	net.simulated_lag_ms = int(_lag.value)
	_menu.visible = how.call() != OK
	_say(net.last_error if _menu.visible else "Waiting for the match to start")


func _host() -> Error:
	return net.host(_address.text)


func _join() -> Error:
	return net.join(_address.text)


func _play_alone() -> Error:
	net.play_offline()
	_bot.start(8)
	return net.seat_ai(1, net.get_own_peer())


func _on_finished(end: Dictionary) -> void:
	var verdict := "You win" if rules.winner == net.get_own_seat() else "You lose"
	if end.result == "void":
		verdict = "Nobody wins"
	_back_to_the_menu("%s, %s, checksum %s" % [verdict, end.result, end.checksum])


func _back_to_the_menu(why: String) -> void:
	_menu.show()
	_say(why)


func _say(text: String) -> void:
	_status.text = text
	print(text)

## A node that remembers the arguments of each signal's last emission.
class_name Peer
extends Quickmarch

var rules := Units.new()
var seen := {}


func _init() -> void:
	game = rules
	for declared: Dictionary in ClassDB.class_get_signal_list("Quickmarch", true):
		var signal_name: String = declared.name
		connect(
			signal_name,
			func(a: Variant = null, b: Variant = null) -> void: seen[signal_name] = [a, b]
		)


# These two must not replace the node's own.
func _ready() -> void:
	pass


func _process(_delta: float) -> void:
	pass

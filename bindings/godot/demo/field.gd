## Draws the match, and turns the mouse into commands. It only reads the rules' state.
class_name Field
extends Node2D

const COLORS: Array[Color] = [Color("4d9de0"), Color("e15554")]
const GRASS := Color("2f4a35")
const NOBODY := Color("b8b8a8")

var net: Quickmarch
var rules: Rules

var _selected := PackedInt32Array()
var _drag_from := Vector2.INF


func _process(_delta: float) -> void:
	queue_redraw()


func _unhandled_input(event: InputEvent) -> void:
	var click := event as InputEventMouseButton
	if click == null:
		return
	if click.button_index == MOUSE_BUTTON_RIGHT and click.pressed and not _selected.is_empty():
		if net.submit(["move", _selected, FixedVec.from_vector2(click.position)]) == OK:
			print("ordered %d soldiers" % _selected.size())
	elif click.button_index == MOUSE_BUTTON_LEFT and click.pressed:
		_drag_from = click.position
	elif click.button_index == MOUSE_BUTTON_LEFT and _drag_from.is_finite():
		_select(Rect2(_drag_from, Vector2.ZERO).expand(click.position).grow(8))
		_drag_from = Vector2.INF


func _select(box: Rect2) -> void:
	_selected.clear()
	for unit in rules.units:
		var is_own: bool = unit.seat == net.get_own_seat() and not Rules.is_castle(unit)
		if is_own and box.has_point(_place_of(unit)):
			_selected.append(unit.id)


func _place_of(unit: Dictionary) -> Vector2:
	var before := FixedVec.to_vector2(unit.was_at)
	return before.lerp(FixedVec.to_vector2(unit.at), net.get_interpolation())


func _draw() -> void:
	draw_rect(Rect2(Vector2.ZERO, Rules.FIELD), GRASS)
	for index in Rules.OUTPOSTS.size():
		var holder := rules.holders[index]
		_draw_outpost(Rules.OUTPOSTS[index], NOBODY if holder < 0 else COLORS[holder])
	for unit in rules.units:
		_draw_unit(unit)
	if _drag_from.is_finite():
		var box := Rect2(_drag_from, Vector2.ZERO).expand(get_local_mouse_position())
		draw_rect(box, Color.WHITE, false)


func _draw_outpost(at: Vector2, color: Color) -> void:
	draw_circle(at, Fixed.to_float(Rules.REACH), Color(color, 0.15))
	draw_line(at, at + Vector2(0, -34), NOBODY, 2)
	draw_colored_polygon([at + Vector2(0, -34), at + Vector2(22, -26), at + Vector2(0, -18)], color)


func _draw_unit(unit: Dictionary) -> void:
	var at := _place_of(unit)
	var color := COLORS[unit.seat]
	var radius := 24.0 if Rules.is_castle(unit) else 7.0
	var full := Rules.CASTLE_HP if Rules.is_castle(unit) else Rules.SOLDIER_HP
	if unit.reload > Rules.RELOAD_TICKS - 4:
		draw_line(at, FixedVec.to_vector2(unit.shot_at), color.lightened(0.6), 1.5, true)
	if Rules.is_castle(unit):
		draw_rect(Rect2(at, Vector2.ZERO).grow(radius), color)
		draw_rect(Rect2(at + Vector2(-7, 4), Vector2(14, 20)), color.darkened(0.6))
	else:
		draw_circle(at, radius, color, true, -1, true)
	if unit.id in _selected:
		draw_circle(at, radius + 3, Color.WHITE, false, 1, true)
	if unit.hp < full:
		var bar := Rect2(at + Vector2(-radius, -radius - 7), Vector2(2 * radius, 3))
		draw_rect(bar, Color.BLACK)
		bar.size.x *= unit.hp / float(full)
		draw_rect(bar, Color.PALE_GREEN)

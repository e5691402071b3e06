@tool
extends Node
## Opened in the editor, this prints the node's page of the help, and quits.


func _process(_delta: float) -> void:
	var editor := EditorInterface.get_script_editor()
	editor.goto_help("class_name:Quickmarch")
	for page: RichTextLabel in editor.find_children("*", "RichTextLabel", true, false):
		if "lockstep" in page.get_parsed_text():
			print(page.get_parsed_text())
			get_tree().quit()

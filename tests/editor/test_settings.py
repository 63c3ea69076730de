import sqlite3
from contextlib import closing
from zipfile import ZipFile

from playwright.sync_api import expect
from server_support import PASSWORD


def test_a_service_is_tested_before_it_is_saved_and_a_step_picks_one_of_its_tables(site, open_editor):
    with closing(sqlite3.connect(site.folder / "shop.db")) as db:
        db.executescript("CREATE TABLE orders (id); INSERT INTO orders VALUES (7); CREATE TABLE people (name)")
    editor = open_editor(site).go("settings/services")
    editor.press("Add a service")
    editor.field("Name").fill("shop")
    editor.field("URL").fill("postgresql://ada:hunter2@localhost/shop")
    expect(editor.dialog.get_by_role("alert")).to_contain_text("A password in the URL is saved as it is")
    editor.field("URL").fill("sqlite:///./nowhere/shop.db")
    expect(editor.dialog.get_by_role("alert")).to_have_count(0)
    editor.press("Test the connection")
    expect(editor.dialog.get_by_role("alert")).to_contain_text("nowhere")
    editor.field("URL").fill("sqlite:///./shop.db")
    editor.press("Test the connection")
    expect(editor.text("The connection works.")).to_be_visible()
    editor.check_screen("service")
    editor.press("Save")
    expect(editor.page.get_by_role("row", name="shop database")).to_be_visible()
    editor.check_screen("services")

    site.write("read.flow.yaml", "headrace: 1\nsteps:\n  read: {type: read_sql}\n")
    editor.open("read.flow.yaml").step("read").dblclick()
    editor.press("New service for Database")
    editor.field("Name").fill("shop")
    expect(editor.text("That name is taken.")).to_be_visible()
    editor.field("Name").fill("spare")
    editor.field("URL").fill("sqlite:///./spare.db")
    editor.press("Save")
    expect(editor.field("Database")).to_have_value("spare")
    assert "spare.db" in site.text("headrace.yaml")
    editor.select("Database", "shop")
    editor.page.route("**/api/drafts/tables", lambda _: None)
    editor.press("Pick a table…")
    expect(editor.button("Pick a table…")).to_have_attribute("data-loading", "true")
    editor.page.unroute("**/api/drafts/tables")
    expect(editor.dialog.get_by_role("option")).to_contain_text(["orders", "people"])
    editor.pick("orders")
    expect(editor.column(0)).to_have_text(["7"])
    editor.check_screen("sql-step")


def test_a_parameter_set_with_a_secret_is_made_changed_and_used_by_a_run(own_site, open_editor):
    own_site.write("headrace.yaml", "parameter_sets:\n  prod:\n    DAY: 2024-01-31  # the first\n")
    fields = "{day: typeof params.DAY, length: strings.length(params.KEY)}"
    own_site.write("uses.flow.yaml", f"headrace: 1\nsteps:\n  a: {{type: generate, fields: {fields}}}\n")
    editor = open_editor(own_site.start()).go("settings/secrets")
    editor.press("Add a secret")
    editor.field("Name").fill("API_KEY")
    editor.field("Value").fill("hunter2hunter2")
    editor.press("Save")
    expect(editor.page.get_by_role("row", name="API_KEY")).to_be_visible()
    editor.check_screen("secrets")
    editor.page.get_by_role("tab", name="Parameter sets").click()
    editor.press("Edit prod")
    editor.press("Add to Parameters")
    editor.field("Name 2 of Parameters").fill("KEY")
    editor.press("The form of KEY")
    editor.choose("A secret")
    editor.select("KEY", "API_KEY")
    editor.check_screen("parameter-set")
    editor.press("Save")
    expect(editor.dialog).to_be_hidden()
    editor.check_screen("parameter-sets")
    assert own_site.text("headrace.yaml").endswith("    DAY: 2024-01-31  # the first\n    KEY: {secret: API_KEY}\n")

    editor.open("uses.flow.yaml").press("Run…")
    editor.select("Parameter sets", "prod")
    expect(editor.field("KEY")).to_have_attribute("placeholder", "The secret API_KEY")
    editor.field("KEY").click()
    editor.press("Run")
    editor.count("a.out").click()
    expect(editor.column(0)).to_have_text(["date"])
    expect(editor.column(1)).to_have_text(["14"])
    assert "hunter2" not in editor.page.content()


def test_a_driver_is_uploaded_and_deleted(site, open_editor, tmp_path):
    with ZipFile(wheel := tmp_path / "tiny_db-1.2-py3-none-any.whl", "w") as file:
        file.writestr("tiny_db.py", "")
        file.writestr("tiny_db-1.2.dist-info/METADATA", "Name: tiny_db\nVersion: 1.2\nRequires-Dist: tiny_wire\n")
    editor = open_editor(site).go("settings/drivers")
    with editor.page.expect_file_chooser() as chooser:
        editor.press("Upload a wheel")
    chooser.value.set_files(wheel)
    expect(editor.page.get_by_role("cell")).to_contain_text(["tiny-db", "1.2", "tiny_wire"])
    editor.check_screen("drivers")
    editor.press("Delete tiny-db")
    editor.press("Delete")
    expect(editor.text("No driver has been uploaded.")).to_be_visible()


def test_a_user_is_added_signs_in_and_signs_out(site, open_editor):
    admin = open_editor(site).go("settings/users")
    admin.press("Add a user")
    admin.field("Name").fill("ada")
    admin.field("Password").fill(PASSWORD)
    admin.select("Role", "operator")
    admin.check_screen("user")
    admin.press("Save")
    expect(admin.page.get_by_role("row", name="ada operator")).to_be_visible()
    admin.check_screen("users")
    admin.page.get_by_role("tab", name="Audit log").click()
    expect(admin.text("ada as operator")).to_be_visible()
    admin.check_screen("audit")

    ada = open_editor(site, user=None).go("history/")
    ada.field("Name").fill("ada")
    ada.field("Password").fill("wrong")
    ada.press("Sign in")
    expect(ada.text("The name or the password is wrong")).to_be_visible()
    ada.check_screen("sign-in")
    ada.field("Password").fill(PASSWORD)
    ada.press("Sign in")
    expect(ada.page.get_by_role("heading", name="History")).to_be_visible()
    ada.press("ada")
    ada.choose("Sign out")
    expect(ada.button("Sign in")).to_be_visible()
    assert ada.page.evaluate("fetch('/api/me').then(answer => answer.status)") == 401

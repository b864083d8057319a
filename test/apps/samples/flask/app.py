import secrets

from flask import Flask, redirect, render_template_string, request, session, url_for

app = Flask(__name__)
app.secret_key = secrets.token_hex()

LOGIN = """<!doctype html>
<form method="post" action="{{ url_for('login') }}">
  <label>Name <input name="name"></label> <button>Sign in</button>
</form>"""
HOME = """<!doctype html><h1>Signed in as {{ session.name }}</h1><a href="{{ url_for('logout') }}">Sign out</a>"""


@app.get("/")
def home():
    if "name" not in session:
        return redirect(url_for("login"))
    return render_template_string(HOME)


@app.route("/login", methods=["GET", "POST"])
def login():
    if request.method == "GET":
        return render_template_string(LOGIN)
    session["name"] = request.form["name"]
    return redirect(url_for("home"))


@app.get("/logout")
def logout():
    session.clear()
    return redirect(url_for("home"))

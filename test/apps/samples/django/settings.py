"""The settings of `django-admin startproject`, and what a container needs on any host."""

from pathlib import Path

from project.settings import *

DEBUG = False
ALLOWED_HOSTS = ["localhost", "apps.example.com"]
DATABASES["default"]["NAME"] = Path.home() / "db.sqlite3"
STATIC_ROOT = BASE_DIR / "static"
MIDDLEWARE.insert(1, "whitenoise.middleware.WhiteNoiseMiddleware")

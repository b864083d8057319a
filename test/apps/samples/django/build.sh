set -e
python -m django startproject project .
export HOME="$PWD" DJANGO_SETTINGS_MODULE=settings DJANGO_SUPERUSER_PASSWORD=sample-password
python manage.py migrate
python manage.py createsuperuser --no-input --username ada --email ada@example.com
python manage.py collectstatic --no-input

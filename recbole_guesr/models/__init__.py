"""Thin RecBole model classes and their trainers."""

"""steadrun"""

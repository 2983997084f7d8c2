"""Advice on destinations: a trial run of the planner, in which ops may pick theirs.

The advice changes only where results are put. Bad advice costs a copy at most, since
the plan that counts is made afterwards.
"""

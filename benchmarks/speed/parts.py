"""The parts of the benchmark. Each is a function of a `Setup` that returns figures by their keys.

A part's module may hold `TARGETS`: for a key, ">=" or "<=" and the bound that it must keep.
"""

PARTS = {
    "peer": "throughput:against_quix_streams",
    "profile": "throughput:by_component",
    "snapshots": "throughput:with_snapshots",
    "latency": "latency:against_the_relay",
    "flood": "latency:beside_a_flood",
    "history": "throughput:as_history_grows",
    "population": "throughput:as_students_grow",
    "skills": "throughput:as_skills_grow",
    "two-workers": "throughput:between_two_workers",
    "live": "one_at_a_time:against_the_roster",
    "post": "one_at_a_time:against_a_bare_route",
    "turn": "turn:in_a_folder",
    "cluster-turn": "turn:on_a_cluster",
    "routes": "routes:measure",
    "cluster-commands": "commands:on_kafka",
    "other-calls": "commands:in_process",
    "streams": "gateway:as_streams_grow",
    "heavy-sender": "gateway:beside_a_heavy_sender",
    "one-student": "one_student:measure",
    "growth": "growth:measure",
    "course-change": "course_change:measure",
    "class-page": "class_page:measure",
    "bkt": "bkt:measure",
    "convert": "convert:measure",
}

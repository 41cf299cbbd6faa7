"""`capacity`: what became of every core hour and GPU hour that a pool had."""

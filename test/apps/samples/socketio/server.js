import express from 'express';
import { Server } from 'socket.io';

const server = express().use(express.static('public')).listen(process.env.PORT);
new Server(server).on('connection', (socket) => socket.on('shout', (text, reply) => reply(text.toUpperCase())));
